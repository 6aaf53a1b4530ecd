"""Runs the ranks of a script, each in a process of its own.

`launcher` forks a driver, which imports the frameworks once and forks the ranks. A rank's `Link` talks to the
`Hub` in the driver, which pairs calls and passes real values between them.
"""
