name: custom
task: regression
path: null
modalities: null
mirror: null
root: data
