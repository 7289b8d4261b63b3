name: pom
task: pom
path: null
modalities: null
mirror: null
root: data
