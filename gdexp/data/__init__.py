"""From a dataset's settings to arrays, with a record of every decision on the way."""
