"""Running one tick of a task: its SQL, the state machine that sends it, and what follows its end."""
