"""Users' expressions: from text to a checked tree, and from that to a typed formula. Python never evaluates them."""
