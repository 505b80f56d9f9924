"""A module for each page or group of pages. `urls.py` says who may open each."""
