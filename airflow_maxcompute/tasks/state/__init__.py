"""The records that outlive a try, such as progress, the ledger and status. The scheduler stores them."""
