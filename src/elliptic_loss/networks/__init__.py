"""The networks, each of which holds a whole ensemble.

Every weight of a `members.Members` has a leading *member* axis, so that all the candidates and folds of a
fit train in one batched pass. A network's shape is a `Record`, its *configuration*: `build(members)` gives
new weights and `restore(tensors)` takes stored ones. Files name the configuration by its tag.

| Network | For |
|---|---|
| `mlp.MLP` | Tables, and the features of a frozen backbone. |
| `image.ImageNetwork` | Training a `backbone.Backbone` whole. Its body then becomes an encoder. |
| `mlp.Linear` | Wide tables, and the head that is left of an `ImageNetwork`. |

`devices` says where they train, and `folded` is the form in which they predict.
"""
