"""Tables in and out: text, cells, times, the cache and downloads. It knows nothing of graphs."""
