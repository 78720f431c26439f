"""`compare`: its definition, how two inputs are paired up, and what is found for each pair."""
