"""Finding and decoding images. docs/image-files.md gives the rules.

`layouts.find_images` tells what a path holds, and passes it to one reader: `folders` for a folder per class,
`listings` for a table of paths, `medmnist` for an .npz, or `official` for a benchmark's own layout. Each
returns a `sets.ImageSet`: the images, a table about them, and their split.

The images are `pictures.Pictures`, which stay undecoded until they are read. `decoding` opens one image, and
`pixels` brings any depth and colour mode to 8-bit grey or RGB.
"""
