# Explains nothing.
{}
