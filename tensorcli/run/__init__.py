"""Plans, the blocks they are cut into, and the executors that run them."""
