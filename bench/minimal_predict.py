"""The least that classifies a photo with ONNX Runtime: minimal_predict.py MODEL.onnx PHOTO"""

import sys

import numpy as np
import onnxruntime
from PIL import Image

image = Image.open(sys.argv[2]).convert("RGB")
half = min(image.size) * 224 / 256 / 2
x, y = image.width / 2, image.height / 2
crop = image.resize((224, 224), Image.Resampling.BILINEAR, (x - half, y - half, x + half, y + half))
pixels = np.asarray(crop, np.float32).transpose(2, 0, 1)[None] / 255
session = onnxruntime.InferenceSession(sys.argv[1])
print(session.run(None, {"image": pixels})[0][0].argsort()[:-6:-1])
