"""OneFlow's data set format, and the modules that turn its records into tensors. See docs/ofrecord.md."""

from torchshim.nn._ofrecord.augmenting import CoinFlip, CropMirrorNormalize
from torchshim.nn._ofrecord.pictures import (OFRecordImageDecoder, OFRecordImageDecoderRandomCrop,
                                             OFRecordImageGpuDecoderRandomCropResize)
from torchshim.nn._ofrecord.reader import OFRecordBytesDecoder, OFRecordRawDecoder, OFRecordReader

OfrecordReader, OfrecordRawDecoder = OFRecordReader, OFRecordRawDecoder

__all__ = ["CoinFlip", "CropMirrorNormalize", "OFRecordBytesDecoder", "OFRecordImageDecoder",
           "OFRecordImageDecoderRandomCrop", "OFRecordImageGpuDecoderRandomCropResize", "OFRecordRawDecoder",
           "OFRecordReader", "OfrecordRawDecoder", "OfrecordReader"]
