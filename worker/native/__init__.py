"""What the values of native libraries refer to, which the garbage collector does not see."""
