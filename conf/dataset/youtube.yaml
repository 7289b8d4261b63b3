name: youtube
task: youtube
path: null
modalities: null
mirror: null
root: data
