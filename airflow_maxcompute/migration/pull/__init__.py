"""`pull`: what a folder needs of a real project, saved so that the emulator can stand in for it."""
