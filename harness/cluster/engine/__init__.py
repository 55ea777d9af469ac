"""A throwaway search engine on this machine, for studies that name no cluster."""
