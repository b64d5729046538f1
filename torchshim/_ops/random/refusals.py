"""What both sources say of a tensor of parameters that they cannot draw from."""

LARGEST_COUNT = 2.0 ** 62
BAD_RATE = "poisson needs rates from 0 up to 2**62, and no NaN"
BAD_WEIGHT = "multinomial got a weight that is negative, infinite or NaN"
NO_WEIGHT = "multinomial got a row whose weights are all zero"
