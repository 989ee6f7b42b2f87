"""The process that pulls, unpacks and runs. Only it can touch the files of subordinate ids."""
