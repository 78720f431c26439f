"""What people and programs read: tables for a terminal, plain text and JSON. Only this package imports rich."""
