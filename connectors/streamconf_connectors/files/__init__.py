"""Reading tables from files as people save them, and writing results safely."""
