"""Folders of SQL files as tasks and declarations, and `apply`, which creates what they declare."""
