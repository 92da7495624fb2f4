stages:
  capture:
  motion:  {feedback: {nms: 4}}
  infer:   {replicas: auto}
  nms:
  track:
  delay:   {type: "delay.py:Delay"}
  records:
