"""Why, in words: the file's rows grouped into kinds of evidence, scored and told."""
