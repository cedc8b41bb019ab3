"""Reading rows on the client: their conversion to cells, filters and prefetching."""
