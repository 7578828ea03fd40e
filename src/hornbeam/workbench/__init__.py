"""The editor in a browser: served by `hornbeam edit`, or shown in a notebook."""
