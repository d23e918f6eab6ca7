"""Running a flow's steps, which are not SQL: the rule for running each once, and calling Python for one."""
