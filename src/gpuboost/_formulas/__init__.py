"""Arithmetic with one definition that runs on whole arrays, in CPU kernels and in CUDA kernels.

A formula uses operators, loops of fixed length, other formulas and the `primitives`. It
takes and returns single float64, int64 or boolean values. Every floating-point operation is
correctly rounded and none is fused, so each target gives the same bits.
"""
