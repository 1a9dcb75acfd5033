import fedaudio


class FedAvg(fedaudio.Algorithm):
    """Federated averaging (McMahan et al., 2017): add the cohort's aggregate update to the global model."""
