"""The routes of the REST API: instances, tables, schemas, the project and Logview."""
