"""Creates a first config, from a new user's files or from a public data set."""

CONFIG_FILE_NAME = "cobra.yaml"
