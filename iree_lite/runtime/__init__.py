"""Running programs, natively or in the interpreter, and comparing what they give."""
