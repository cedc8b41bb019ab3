"""The comparison, from the pre-check to the verdict. It knows engines only by their protocol."""
