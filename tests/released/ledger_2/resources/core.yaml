url: core.db
