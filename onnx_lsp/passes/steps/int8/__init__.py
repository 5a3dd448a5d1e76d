"""`--int8`: finds the fastest mix of int8 and float that keeps a model within a threshold on real samples."""
