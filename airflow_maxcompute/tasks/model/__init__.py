"""What a task is: definitions, properties, schedules and graphs. Nothing here does I/O."""
