"""What everyone chooses. Two tables fade the target's events: `current.py` by the log's own pace, and `sales.py` by the
calendar. `popularity.py` only counts all events, which most other signals divide by.
"""
