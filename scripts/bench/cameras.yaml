stages:
  capture:
  motion:  {feedback: {nms: 4}}
  infer:   {replicas: auto}
  nms:
  track:
  delay:   {type: "cameras.py:Delay"}
  records:
