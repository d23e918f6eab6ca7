"""Task statements such as ALTER TASK, their reports, and the `Scheduler` protocol that they act on."""
