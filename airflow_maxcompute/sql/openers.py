"""The tokens with which a query or a DML statement can start."""

SELECT_WORDS = frozenset({"SELECT", "WITH"})
QUERY_WORDS = SELECT_WORDS | {"FROM", "VALUES"}
"""WITH and FROM can also start DML, whose verb then comes later."""
QUERY_OPENERS = QUERY_WORDS | {"("}
QUERY_OR_DML_OPENERS = QUERY_OPENERS | {"INSERT", "UPDATE", "DELETE", "MERGE"}
