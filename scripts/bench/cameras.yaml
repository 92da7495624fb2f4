stages:
  capture:
  motion:  {feedback: {nms: 4}}
  infer:   {classes: [person], replicas: auto}
  nms:
  track:
  delay:   {type: "cameras.py:Delay"}
  records:
