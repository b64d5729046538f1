"""The engines that move arrays between ranks, behind the interface of `base.Transport`."""
