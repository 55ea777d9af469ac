"""What the report and the diagnosis need from the cluster and from replay. None of it steers the verdict."""
