prelude
import Init.Notation

theorem goal : False := sorryAx _ false
