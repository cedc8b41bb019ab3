url: copy.db
