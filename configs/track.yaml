stages:
  detections: {type: "framewire.stages.sources.mot_detections:MotDetections"}   # needs --source
  track:      {lookahead: 64}
  records:
