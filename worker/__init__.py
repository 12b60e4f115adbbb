"""The untrusted half of Redoubt: IPython's shell, which observes and obeys the kernel."""
