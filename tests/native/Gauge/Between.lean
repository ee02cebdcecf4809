module

public import Gauge.Base

meta initialize noteInitializer "Gauge.Between"
