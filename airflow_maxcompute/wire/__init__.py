"""XML documents, records and Arrow: what both ends of MaxCompute's REST API share."""
