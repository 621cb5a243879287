"""The questions that a snapshot answers, with a file for each.

Each has a function `answer(snapshot, request, subjects)`.
"""
