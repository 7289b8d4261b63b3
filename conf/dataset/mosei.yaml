name: mosei
task: mosi
path: null
modalities: null
mirror: null
root: data
