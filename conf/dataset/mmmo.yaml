name: mmmo
task: mmmo
path: null
modalities: null
mirror: null
root: data
