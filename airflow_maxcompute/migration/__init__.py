"""Moving a warehouse here: importing DataWorks' exports, and pulling the DDL that a folder lacks."""
